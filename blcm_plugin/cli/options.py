"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

DataFile = Annotated[
    Path, Argument(metavar="FILE", help="A table with a header: CSV, TSV, xlsx, SPSS, Stata or Parquet.")
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="The model.json that 'blcm fit' wrote.")]
Identifier = Annotated[
    str | None,
    Option("--id", metavar="COLUMN", help="Identifies rows, and is copied to the scores; by default it is detected."),
]
Weight = Annotated[str | None, Option(metavar="COLUMN", help="Holds frequency or survey weights.")]
WeightType = Annotated[
    Literal["auto", "frequency", "survey"], Option(metavar="TYPE", help="auto, frequency or survey.")
]
Clusters = Annotated[str | None, Option(metavar="COLUMN", help="Labels the sampling clusters, such as schools.")]
Strata = Annotated[str | None, Option(metavar="COLUMN", help="Labels the sampling strata.")]
Missing = Annotated[
    list[str] | None,
    Option(
        metavar="[COLUMNS=]VALUES",
        help="Further missing values, such as -99,999 for all columns or q1,q2=9; repeatable.",
    ),
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet to read, in a workbook with several.")]
HeaderRow = Annotated[int | None, Option(min=1, metavar="N", help="The row that names the columns, from 1.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The encoding of a text file, such as cp1250.")]
DecimalMark = Annotated[
    Literal[".", ","] | None, Option(metavar="MARK", help="The decimal mark of a text file: '.' or ','.")
]
OutputDirectory = Annotated[Path, Option(metavar="DIR", help="The output directory.")]
Force = Annotated[bool, Option("--force", help="Replace existing output files.")]
Monotone = Annotated[
    bool, Option("--monotone", help="Assume that all of an item's parents shift it in the same direction.")
]
Seed = Annotated[int, Option(min=0, metavar="S", help="The random seed.")]
