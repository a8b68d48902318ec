"""The results of a study: tables, figures and one page."""
