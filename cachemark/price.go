package cachemark

import (
	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
)

// Units returns the price of usage in plain input tokens. Where no price is known, output counts five times.
func Units(p *models.Profile, u wire.Usage) float64 {
	scale, output := 1.0, 5.0
	if p.SurchargeAbove > 0 && u.Prompt() > p.SurchargeAbove {
		scale = p.Surcharge
	}
	if p.Input > 0 {
		output = p.Output / p.Input
	}
	return scale * (float64(u.Input) + p.Read*float64(u.Read) + p.WriteShort*float64(u.Write-u.WriteLong) + p.WriteLong*float64(u.WriteLong) + output*float64(u.Output))
}

// Dollars returns the price of so many Units, or nil if it is unknown.
func Dollars(p *models.Profile, units float64) *float64 {
	if p.Input == 0 {
		return nil
	}
	return new(units * p.Input / 1e6)
}
