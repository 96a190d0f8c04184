"""The figures of `explore`: `readings` has what each fault of a trial did, and `services` what follows from them."""
