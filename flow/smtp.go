package flow

// SMTP is the mail server that notify connectors and the global alert sink send through.
type SMTP struct {
	Host     string `yaml:"host" required:"true" doc:"The mail server's name or address."`
	Port     int    `yaml:"port" min:"1" max:"65535" doc:"The port. Defaults to 587 for starttls, 465 for implicit and 25 for none."`
	TLS      string `yaml:"tls" default:"starttls" enum:"starttls,implicit,none" doc:"How the connection is encrypted."`
	Username string `yaml:"username" doc:"The login name, if the server wants one."`
	Password Secret `yaml:"password" doc:"The login password."`
	From     string `yaml:"from" required:"true" doc:"The sender's address."`
}
