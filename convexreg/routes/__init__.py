"""Ways of finding an answer. None of them is trusted."""
