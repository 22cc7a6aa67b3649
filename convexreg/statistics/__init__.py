"""The WPI report's statistics: choosing a strength or a subset."""
