"""Each benchmark prints the Markdown that is kept in results/. They need Linux and two cores."""
