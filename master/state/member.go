package state

import (
	"iter"

	"github.com/stoker/stoker/master/state/statepb"
	"github.com/stoker/stoker/rpc/stokerv1"
)

// Member returns nil for a name that has neither joined nor been removed.
func (s *State) Member(role, name string) *stokerv1.Member { return s.roster.get(role + "/" + name) }

// Members walks by role and name, the removed too.
func (s *State) Members() iter.Seq[*stokerv1.Member] { return s.roster.values() }

// SaveMember records that a machine has joined or been removed.
func (d *Draft) SaveMember(member *stokerv1.Member) {
	d.record(&statepb.Fact{Fact: &statepb.Fact_MemberSaved{MemberSaved: member}})
}

func (s *State) saveMember(member *stokerv1.Member) {
	s.roster.set(member.GetRole()+"/"+member.GetName(), member)
}
