package main

import (
	"github.com/wilco-p2p/wilco/node"
	"github.com/wilco-p2p/wilco/node/bridge/web"
)

func httpBackend(url string) (backend, error) {
	return backend{kind: "http", concurrency: web.Concurrency, handler: func(s *server) (node.Handler, error) {
		service, err := web.NewService(web.ServiceConfig{URL: url, Logger: s.log})
		if err != nil {
			return nil, err
		}
		s.onClose(service.Close)
		return service.Handle, nil
	}}, web.CheckURL(url)
}
