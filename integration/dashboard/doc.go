// Package dashboard tests the web dashboard in headless Chromium, against real clusters.
package dashboard
