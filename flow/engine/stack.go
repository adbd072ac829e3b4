package engine

// growStack gives a new goroutine at once the stack that an attempt needs. Growing it deep in the attempt means copying and
// mending every frame, several times over.
//
//go:noinline
func growStack() byte {
	var room [12 << 10]byte
	return firstOf(room[:])
}

// firstOf keeps the compiler from leaving the room out.
//
//go:noinline
func firstOf(room []byte) byte { return room[0] }
