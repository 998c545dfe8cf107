module shuffle-shard

go 1.26

require podloom v0.0.0

replace podloom => ./sdk
