"""What load and faults do to the lists: the evidence on which the measures of lists rest."""
