module cgo_callers

go 1.18
