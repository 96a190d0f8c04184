"""The reference recommenders of Gebremeskel and de Vries, as ORP servers."""
