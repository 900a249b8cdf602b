module wasmill

go 1.26.0
