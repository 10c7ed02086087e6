"""Writes made-up messages to a shop's support desk, for the guide in docs/text.md.

    python examples/support_messages.py FOLDER

`history.csv` and `monday.csv` have five intents. In `tuesday.csv`, a quarter of the messages are about gift vouchers.
"""

import csv
import random
import sys
from pathlib import Path

INTENTS = {
    "delivery": (
        ["my parcel", "the package", "my order", "the shipment", "the courier"],
        ["has not arrived", "is three days late", "went to the wrong address", "is stuck at the depot"],
    ),
    "billing": (
        ["my card", "the invoice", "my order", "the payment", "the monthly bill"],
        ["was charged twice", "shows the wrong amount", "has an extra fee", "was declined at checkout"],
    ),
    "returns": (
        ["the jacket", "this item", "my order", "the package", "the second pair"],
        ["is too small and must go back", "needs a return label", "should be exchanged", "arrived torn"],
    ),
    "account": (
        ["my password", "the login", "my profile", "the app", "my email address"],
        ["needs a reset", "is locked", "logs me out", "never gets the code"],
    ),
    "stock": (
        ["the jacket", "this item", "the blue model", "the larger size", "the app"],
        ["is sold out", "says unavailable", "should be restocked soon", "is only on preorder"],
    ),
    "vouchers": (
        ["my gift voucher", "the voucher", "the coupon", "my birthday voucher", "the promo coupon"],
        ["cannot be redeemed", "expired early", "gives no discount", "lost its balance"],
    ),
}
USUAL = [name for name in INTENTS if name != "vouchers"]
OPENINGS = ["", "", "Hi, ", "Hello, ", "Good morning, ", "Sorry to bother you, but ", "I think "]
VAGUE = ["has a problem", "is not right", "does not work"]
CLOSINGS = ["", ".", ". Please help!", ". What can I do?", ", thanks", ". Can you check?", " 😞", " again."]


def message(intent, rng):
    """One in five does not say what is wrong, and one in three has a typing error."""
    subjects, complaints = INTENTS[intent]
    complaint = rng.choice(VAGUE if rng.random() < 0.2 else complaints)
    text = f"{rng.choice(OPENINGS)}{rng.choice(subjects)} {complaint}{rng.choice(CLOSINGS)}"
    slip = rng.randrange(3 * len(text))
    return text[:slip] + text[slip + 1 :]


def tickets(count, seed, vouchers=0.0):
    rng = random.Random(seed)
    intents = ["vouchers" if rng.random() < vouchers else rng.choice(USUAL) for _ in range(count)]
    return [
        {"message": message(intent, rng), "channel": rng.choice(["chat", "email"]), "intent": intent}
        for intent in intents
    ]


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    files = {"history": tickets(2000, 0), "monday": tickets(1500, 1), "tuesday": tickets(2000, 2, 0.25)}
    for name, rows in files.items():
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
