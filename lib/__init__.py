"""Two papers on multiple-choice reading comprehension, reimplemented."""
