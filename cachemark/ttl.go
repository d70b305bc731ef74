package cachemark

import (
	"time"

	"example.com/ccproxy/internal/models"
	"example.com/ccproxy/internal/wire"
)

// TTL returns how long the provider keeps an entry that was written with lifetime.
func TTL(profile *models.Profile, lifetime wire.Lifetime) time.Duration {
	if lifetime == wire.Long {
		return max(profile.Long(), time.Hour)
	}
	return profile.Short()
}

// MaxTTL returns the longest TTL that the provider offers.
func MaxTTL(profile *models.Profile) time.Duration { return max(profile.Long(), profile.Short()) }
