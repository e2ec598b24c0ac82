"""Saving a table in each format that is read."""

import pandas as pd
import pyarrow as pa
import pyreadstat
import rdata


def write_stream(table, path):
    table = pa.table(table)
    with pa.ipc.new_stream(str(path), table.schema) as stream:
        stream.write_table(table, max_chunksize=50)


def for_r(table):
    """R's integers are too short for long ids, and its row names are text."""
    wide = {name: float for name, it in table.items() if it.dtype.kind == "i" and it.max() > 2**31}
    return table.astype(wide).set_axis(pd.Index(map(str, table.index), dtype=object))


WRITERS = {
    "tsv": lambda table, path: table.to_csv(path, sep="\t", index=False),
    "xlsx": lambda table, path: table.to_excel(path, index=False, startrow=2, startcol=1),
    "parquet": lambda table, path: table.to_parquet(path),
    "feather": lambda table, path: table.to_feather(path),
    "arrows": write_stream,
    "ascii.rds": lambda table, path: rdata.write_rds(path, for_r(table), file_format="ascii"),
    "sav": lambda table, path: pyreadstat.write_sav(table, str(path)),
    "dta": lambda table, path: pyreadstat.write_dta(table, str(path)),
    "xpt": lambda table, path: pyreadstat.write_xport(table, str(path)),
    "rds": lambda table, path: rdata.write_rds(path, for_r(table)),
    "RData": lambda table, path: rdata.write_rda(path, {"study": for_r(table), "note": "text"}),
}
