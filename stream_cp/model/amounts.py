"""Numbers as people write them: with a decimal comma, thousands marks, a currency or a percent sign."""

import re
from typing import Literal, NamedTuple

DecimalMark = Literal["point", "comma"]

EITHER_MARK = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
"""1.234 or 1,234: a little over one, or a little over a thousand."""
SPELLING = {
    "point": r"^[+-]?(\d*|[1-9]\d{0,2}([,'’ \xa0\u202f]\d{3})+)(\.\d*)?([eE][+-]?\d+)?$",
    "comma": r"^[+-]?(\d*|[1-9]\d{0,2}([.'’ \xa0\u202f]\d{3})+)(,\d*)?([eE][+-]?\d+)?$",
}
PERCENT = "%"

_CURRENCY = r"(?:US|CA|AU|NZ|HK|[ACRS])?\$|[¢-¥\u20a0-\u20c0]|USD|EUR|GBP|CHF|JPY|CAD|AUD|CNY|INR"
_AMOUNT = re.compile(
    rf"(?P<sign>[+-]?)(?:(?P<before>{_CURRENCY})\s*)?(?P<open>[(+-]?)"
    rf"(?P<digits>[.,]?\d(?:[\d.,'’\s]*\d)?)\s*(?P<after>{_CURRENCY}|%)?(?P<close>\)?)"
)
_DASH = re.compile(rf"^({_CURRENCY})\s*-$")
_LONGEST = 60


class Amount(NamedTuple):
    unit: str
    """The currency as it is written, or `PERCENT`."""
    digits: str
    negative: bool
    unit_first: bool

    def value(self, mark: DecimalMark | None) -> float | None:
        """12% is 0.12, as it is in a spreadsheet. None if the digits do not fit the mark, or need one to be given."""
        marks = [mark] if mark else [each for each in SPELLING if re.match(SPELLING[each], self.digits)]
        # Those who put the currency first use a decimal point, so "$1,250" is over a thousand. "1.250%" is near 1%.
        # Where the currency follows, as in "1.250 €", either mark is common.
        point_is_usual = self.unit_first or (self.unit == PERCENT and "." in self.digits)
        if not mark and re.match(EITHER_MARK, self.digits) and not point_is_usual:
            return None
        if not marks or not re.match(SPELLING[marks[0]], self.digits):
            return None
        plain = re.sub(r"[,'’\s]" if marks[0] == "point" else r"[.'’\s]", "", self.digits).replace(",", ".")
        return float(f"{'-' * self.negative}{plain}{'e-2' * (self.unit == PERCENT)}")


def amount(text: str) -> Amount | None:
    """None unless the text is a number with a currency or a percent sign. Brackets make it negative."""
    # Excel's accounting format writes zero as a dash.
    text = _DASH.sub(r"\1 0", text.replace("−", "-"))
    if bracketed := text.startswith("(") and text.endswith(")"):
        text = text[1:-1]
    if len(text) > _LONGEST or not (found := _AMOUNT.fullmatch(text)):
        return None
    signs = found["sign"] + found["open"] + "(" * bracketed
    if bool(found["before"]) == bool(found["after"]) or len(signs) > 1:
        return None
    if (found["open"] == "(") != bool(found["close"]):
        return None
    # A product code such as EUR100 is not an amount.
    if (found["before"] or "").isalpha() and found.end("before") == found.start("digits"):
        return None
    return Amount(
        found["before"] or found["after"], found["digits"], signs in ("-", "("), bool(found["before"])
    )
