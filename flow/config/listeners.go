package config

import "github.com/waybill-flow/waybill/flow"

// TLS is a listener's certificate.
type TLS struct {
	Certificate flow.Path `yaml:"certificate" required:"true" doc:"The certificate and its chain, as PEM."`
	Key         flow.Path `yaml:"key" required:"true" doc:"The private key, as PEM."`
}

// Console is the operators' listener.
type Console struct {
	Listen string `yaml:"listen" default:"127.0.0.1:8470" doc:"The address of the API, the console and the health checks."`
	URL    string `yaml:"url" doc:"How operators reach the console, for the links in mail. Defaults to the listen address."`
	TLS    *TLS   `yaml:"tls" doc:"Serves HTTPS."`
}
