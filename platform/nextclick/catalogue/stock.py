"""Whether each row of a catalogue can be bought."""

import re
import unicodedata
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nextclick.catalogue.columns import Columns
from nextclick.catalogue.names import BACKORDERS_ALLOWED, IN_STOCK, NO, NOT_TRACKED, OUT_OF_STOCK, UNPUBLISHED, YES
from nextclick.catalogue.options import Role
from nextclick.catalogue.values import map_distinct, word
from nextclick.catalogue.variants import Variants
from nextclick.logs.cells import Mask

_COUNT = re.compile(
    r"(only |in stock:? \(?)?"
    r"'?(?P<sign>[-+<>]?)=? ?(?P<whole>[1-9]\d{0,2}([.,' ]\d{3})+|\d+)([.,](?P<fraction>\d+))?\+?"
    r"( (in stock|available|left|left in stock|pcs|pieces|units))?\)?"
)
_DATE = re.compile(r"[12]\d{3}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d\d")


class Answer(IntEnum):
    EMPTY = 0
    YES = 1
    NO = 2
    UNCLEAR = 3


_ANSWERS = dict.fromkeys(f"{YES} {IN_STOCK}".split(), Answer.YES)
_ANSWERS |= dict.fromkeys(f"{NO} {OUT_OF_STOCK}".split(), Answer.NO)


class Stock(NamedTuple):
    available: Mask
    empty: Mask  # the catalogue has stock, and this row does not say
    unclear: Mask
    counted: Mask  # it is known from a number


def read_stock(columns: Columns, variants: Variants, flawed: Mask) -> Stock:
    """A flag or a word decides, and failing that a count. Either way the product must be published."""

    def answers(role: Role) -> NDArray[np.int8]:
        return _mapped(columns.text(role), _answer, pa.int8(), Answer.EMPTY)

    def says(role: Role, test: Callable[[str], bool]) -> Mask:
        """In any of the role's columns, of the row itself or of its parent."""
        found = np.zeros(len(flawed), bool)
        for text in columns.texts(role):
            found |= _mapped(variants.inherited(text), test, pa.bool_(), False)
        return found | (variants.has_parent & found[variants.parents])

    flag, count = answers("available"), answers("quantity")
    is_parent = variants.any_variant(np.ones(len(flawed), bool))
    needs_no_stock = _mapped(columns.text("backorder"), _allows_backorders, pa.bool_(), False) | is_parent
    if columns.roles["tracked"]:
        needs_no_stock |= _mapped(columns.text("tracked"), _is_untracked, pa.bool_(), True)
    answer = np.where(flag != Answer.EMPTY, flag, np.where(needs_no_stock, Answer.YES, count))
    if not (columns.roles["available"] or columns.roles["quantity"]):
        answer[:] = Answer.YES

    withdrawn = says("published", _is_unpublished) | says("status", _is_withdrawn)
    for text in columns.texts("sold_out"):
        withdrawn |= _mapped(text, _is_sold_out, pa.bool_(), False)
    available = (answer == Answer.YES) & ~withdrawn & ~flawed
    available &= ~is_parent | variants.any_variant(available)
    counted = (flag == Answer.EMPTY) & (count != Answer.EMPTY)
    return Stock(available, (answer == Answer.EMPTY) & ~withdrawn, answer == Answer.UNCLEAR, counted)


def _mapped(text: pa.Array, convert: Callable[[str], object], kind: pa.DataType, empty: object) -> NDArray:
    return map_distinct(text, convert, kind).fill_null(empty).to_numpy(zero_copy_only=False)


def count_in(cell: str) -> float | None:
    """A mark before exactly three digits groups thousands, since stock is seldom counted in thousandths."""
    if not (count := _COUNT.fullmatch(unicodedata.normalize("NFKC", cell).casefold())):
        return None
    number = float(re.sub(r"\D", "", count["whole"]) + "." + (count["fraction"] or ""))
    return {"-": -number, ">": number + 1}.get(count["sign"], number)


def _answer(cell: str) -> Answer:
    if (count := count_in(cell)) is not None:
        return Answer.YES if count > 0 else Answer.NO
    return _ANSWERS.get(word(cell), Answer.UNCLEAR)


def _allows_backorders(cell: str) -> bool:
    return is_yes(cell) or word(cell) in BACKORDERS_ALLOWED.split()


def _is_untracked(cell: str) -> bool:
    return _answer(cell) == Answer.NO or word(cell) in NOT_TRACKED.split()


def is_yes(cell: str) -> bool:
    return _answer(cell) == Answer.YES


def _is_withdrawn(status: str) -> bool:
    return word(status) in f"{UNPUBLISHED} {OUT_OF_STOCK}".split()


def _is_unpublished(cell: str) -> bool:
    """2 is WooCommerce's pending and Magento's disabled."""
    return _answer(cell) == Answer.NO or cell == "2" or _is_withdrawn(cell)


def _is_sold_out(cell: str) -> bool:
    """A date is that on which it was deleted or archived."""
    return _is_withdrawn(cell) or bool(_DATE.match(cell)) or (is_yes(cell) and word(cell) not in IN_STOCK.split())
