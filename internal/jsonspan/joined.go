package jsonspan

// A Joined is a JSON string that arrives in pieces. The zero value has had none.
type Joined []byte

// Add appends the text of a JSON string. Escapes stay as they are, so a pair may be split between two.
func (j *Joined) Add(piece Span) {
	if piece.IsString() {
		if len(*j) == 0 {
			*j = append(*j, '"')
		}
		*j = append(*j, piece.Raw[1:len(piece.Raw)-1]...)
	}
}

// JSON returns the string so far, or nil if no piece came.
func (j Joined) JSON() []byte {
	if len(j) == 0 {
		return nil
	}
	return append(j[:len(j):len(j)], '"')
}
