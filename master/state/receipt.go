package state

import (
	"crypto/sha256"
	"iter"

	"github.com/stoker/stoker/master/state/statepb"
)

// Key is the digest of a request's key, its kind and its caller's account. Empty is no key.
type Key string

// NewKey returns the key for one kind of request by one owner.
func NewKey(owner Owner, kind, text string) Key {
	if text == "" {
		return ""
	}
	digest := sha256.Sum256([]byte(owner.String() + "\x00" + kind + "\x00" + text))
	return Key(digest[:16])
}

// Receipt is proof that a request has had its effect.
type Receipt struct {
	Key    Key
	Result uint64
	At     Time
}

// Receipt returns the result of the request that had this key, while its receipt or what it created is kept.
func (s *State) Receipt(key Key) (result uint64, found bool) {
	if receipt := s.receipts.get(key); receipt != nil {
		return receipt.Result, true
	}
	id := s.keys.get(key)
	return uint64(id), id != 0
}

// Receipts walks from the oldest.
func (s *State) Receipts() iter.Seq[*Receipt] { return s.receiptOrder.values() }

// ReceiptCount returns how many are kept.
func (s *State) ReceiptCount() int { return s.receipts.len() }

func (s *State) addReceipt(m *statepb.Receipt) {
	receipt := &Receipt{Key(m.GetKey()), m.GetResult(), Time(m.GetAt())}
	s.receipts.set(receipt.Key, receipt)
	s.receiptOrder.set(s.receiptOrder.lastKey()+1, receipt)
}

func (s *State) forgetOldestReceipt() {
	oldest := s.receiptOrder.lastKey() - uint64(s.receiptOrder.len()) + 1
	s.receipts.delete(s.receiptOrder.get(oldest).Key)
	s.receiptOrder.delete(oldest)
}
