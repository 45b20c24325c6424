"""The human evaluation of Maurya and Desarkar (2020): sheets for raters, and their tally."""

from lib.ratings.counting import margin, published, tally
from lib.ratings.protocols import PROTOCOLS
from lib.ratings.writing import export

__all__ = ["PROTOCOLS", "export", "margin", "published", "tally"]
