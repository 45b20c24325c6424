"""Every sentence and picture: the chapters, their tables and figures, the book and README."""
