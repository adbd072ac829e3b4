package xmlpath

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/antchfx/xpath"

	"github.com/waybill-flow/waybill/connectors/internal/decimal"
)

// addUp is sum(…) for a control total. The library adds in binary, and passes over what it cannot read.
func addUp(terms *xpath.NodeIterator) (string, error) {
	total := new(big.Rat)
	for terms.MoveNext() {
		text := strings.TrimSpace(terms.Current().Value())
		n, err := strconv.ParseFloat(text, 64)
		term := decimal.Of(n)
		if err != nil || term == nil {
			return "", fmt.Errorf("the XPath adds %.40q, which is not a number", text)
		}
		total.Add(total, term)
	}
	return formatNumber(decimal.Float(total))
}
