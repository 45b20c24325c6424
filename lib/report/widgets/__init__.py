"""The playground's panels that show records."""
