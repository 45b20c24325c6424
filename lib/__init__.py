"""Two papers on multiple-choice reading comprehension: the science, and the lab that runs it."""

from lib import _moved

_moved.install()
