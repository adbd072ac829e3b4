// Waybill moves business files between systems, and can always say what became of each one.
package main

import (
	"os"

	"github.com/waybill-flow/waybill/cmd/internal/cli"
)

func main() {
	paceCollector()
	os.Exit(profiled(func() int { return cli.Main(os.Args[1:]) }))
}
