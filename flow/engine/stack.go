package engine

// growStack gives a new goroutine at once the stack that an attempt needs. Growing it deep in the attempt means copying and
// mending every frame, several times over.
//
//go:noinline
func growStack() byte {
	var room [12 << 10]byte
	return use(room[:])
}

//go:noinline
func use(room []byte) byte { return room[0] }
