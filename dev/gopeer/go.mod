module kemward.test/gopeer

go 1.26
