module podloom

go 1.26
