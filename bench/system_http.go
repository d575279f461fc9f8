package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
)

func serveHTTP(ctx context.Context, s setup, ready func(string)) error {
	listener, err := tls.Listen("tcp", s.listenAddr(), s.serverTLS())
	if err != nil {
		return err
	}
	ready("https://" + listener.Addr().String())
	return serveUntil(ctx, listener, http.HandlerFunc(echoHTTP))
}

func serveUntil(ctx context.Context, listener net.Listener, h http.Handler) error {
	server := &http.Server{Handler: h}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func echoHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := readBody(r.Body, r.ContentLength)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body)
}

func readBody(r io.Reader, length int64) ([]byte, error) {
	buf := bytes.NewBuffer(make([]byte, 0, max(length, 0)+bytes.MinRead))
	_, err := buf.ReadFrom(r)
	return buf.Bytes(), err
}

// httpCaller posts to url, and keeps a connection alive for each caller.
type httpCaller struct {
	*http.Client
	url string
}

func dialHTTP(_ context.Context, s setup) (caller, error) {
	return httpCaller{&http.Client{Transport: &http.Transport{TLSClientConfig: s.clientTLS(), MaxIdleConnsPerHost: 256}}, s.Addr}, nil
}

func (c httpCaller) echo(ctx context.Context, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	resp, err := c.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	reply, err := readBody(resp.Body, resp.ContentLength)
	if resp.StatusCode/100 != 2 {
		return nil, fmt.Errorf("%s: %.200s", resp.Status, reply)
	}
	return reply, err
}
