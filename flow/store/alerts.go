package store

// alertSchema holds the tables of the global alert sink.
var alertSchema = []string{}
