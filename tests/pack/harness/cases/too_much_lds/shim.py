from impl import run

__all__ = ["run"]
