"""The EEN for vectors."""
