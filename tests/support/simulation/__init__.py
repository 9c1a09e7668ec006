"""The real runner and the real feeds, on in-memory ports and a virtual clock. A seed decides the rest."""
