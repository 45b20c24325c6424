"""The human evaluation of Maurya and Desarkar (2020): sheets for raters, and their tally."""

from lib.tools.ratings.counting import margin, published, tally
from lib.tools.ratings.protocols import PROTOCOLS
from lib.tools.ratings.writing import export

__all__ = ["PROTOCOLS", "export", "margin", "published", "tally"]
