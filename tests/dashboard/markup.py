"""Names that a careless page would not show as they are."""

MARKUP = '<b id="bold">&amp;</b>'
CLASSES = (MARKUP, "</script><i>dog", "__proto__")
FEATURE = "<u>size</u>"
