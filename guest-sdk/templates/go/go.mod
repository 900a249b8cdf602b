module stage

go 1.27.0

require wasmill v0.0.0

replace wasmill => ./sdk/go
