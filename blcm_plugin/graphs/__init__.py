"""Structure without probabilities."""
