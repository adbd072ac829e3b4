// Package connectors lists the connector types that Waybill ships.
package connectors

import (
	"github.com/waybill-flow/waybill/flow"
)

// All returns every connector type.
func All() []flow.Type {
	return []flow.Type{}
}
