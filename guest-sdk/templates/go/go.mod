module stage

go 1.26.0

require wasmill v0.0.0

replace wasmill => ./sdk/go
