"""The two engines. Python is the complete reference, and the native one replaces some parts with faster ones."""
