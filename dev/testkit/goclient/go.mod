module kemward.test/goclient

go 1.26
