package core

// MaxOps is how many operations a node may have. It keeps HELLO within its header limit.
const MaxOps = 400
