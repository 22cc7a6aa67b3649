"""Any declaration, as a cone program that is refined by Newton's method."""
