package config

// Parse lets tests load a configuration without writing a file.
var Parse = loadText
