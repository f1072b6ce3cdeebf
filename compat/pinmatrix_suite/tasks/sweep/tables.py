"""Every call of the sweep, by family."""

from pinmatrix_suite.tasks.sweep import layers, operators
from pinmatrix_suite.tasks.sweep.call_table import Call

FAMILIES = {
    "element-wise": operators.ELEMENTWISE,
    "reductions": operators.REDUCTIONS,
    "casts": operators.CASTS,
    "activations": layers.ACTIVATIONS,
    "pooling": layers.POOLING,
    "normalisation": layers.NORMALISATION,
    "losses": layers.LOSSES,
    "indexing": operators.INDEXING,
    "factories": operators.FACTORIES,
}


def all_calls() -> list[Call]:
    tables = (table for family in FAMILIES.values() for table in family)
    return list({call.text: call for table in tables for call in table.calls()}.values())
