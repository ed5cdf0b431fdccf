module kemward.test/goproxyproto

go 1.26

// This release has the small buffer that refuses a header with every field.
require github.com/pires/go-proxyproto v0.8.1
