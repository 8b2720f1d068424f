"""Matrix and vector products, and distances."""

import math

import torch
import torch.nn.functional as F

from op_rows import FLOATS, NUMBERS, Layout, Row, each_resizable_row, each_row

ROWS = {
    "mm": Row(torch.mm, (7, 13), (13, 19), dtypes=NUMBERS),
    "mm_tiny": Row(torch.mm, (19, 3), (3, 3), dtypes=(*FLOATS, torch.bfloat16), special=True),
    "mm_empty": Row(lambda a, b: (a @ b, b @ b.T), (3, 0), (0, 19)),
    "bmm": Row(torch.bmm, (2, 7, 13), (2, 13, 19), dtypes=NUMBERS),
    "linear": Row(F.linear, (2, 7, 13), (19, 13), (19,)),
    "addmm": Row(lambda c, a, b: c.addmm(a, b, beta=3, alpha=2), (7, 1), (7, 9), (9, 19), dtypes=NUMBERS),
    "addmm_ignores_self": Row(lambda c, a, b: (c * math.nan).addmm(a, b, beta=0), (7, 19), (7, 9), (9, 19)),
    "baddbmm": Row(lambda c, a, b: c.baddbmm(a, b, beta=0.5), (7, 19), (2, 7, 9), (2, 9, 19)),
    "addbmm": Row(torch.addbmm, (19,), (2, 7, 5), (2, 5, 19)),
    "mv": Row(torch.mv, (7, 19), (19,), dtypes=NUMBERS),
    "addmv": Row(lambda c, a, v: (c.addmv(a, v), c[0].addmv(a, v, alpha=2)), (7,), (7, 19), (19,)),
    "dot": Row(lambda a, b: (a.dot(b), a.vdot(b)), (37,), (37,), dtypes=NUMBERS),
    "addr": Row(lambda c, a, b: c.addr(a, b, beta=2, alpha=3), (19,), (7,), (19,), dtypes=NUMBERS),
    "cross": Row(torch.linalg.cross, (19, 3), (1, 3), dtypes=NUMBERS, keep=(3,)),
    "cdist": Row(
        lambda a, b: [torch.cdist(a, b, p) for p in (0, 1, 2, 2.5, math.inf)],
        (2, 7, 3),
        (19, 3),
        keep=(19,),
        not_one=(2, 7),
    ),
    "cdist_many_points": Row(lambda a, b: torch.cdist(a, b + 2), (30, 3), (40, 3), not_one=(30, 40, 3)),
    "cdist_long_points": Row(torch.cdist, (30, 20), (40, 20), not_one=(30, 40, 20)),
}


@each_row(ROWS)
def test_products(row: Row, dtype: torch.dtype, layout: Layout) -> None:
    row.check(dtype, layout)


@each_resizable_row(ROWS)
def test_products_at_changing_sizes(row: Row) -> None:
    row.check_changing_sizes()
