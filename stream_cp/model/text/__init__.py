"""Raw text as a feature: its words, their n-grams, and sentence encoders."""
